"""The course as a static site: JupyterLite, with Python and every package that it needs inside."""
