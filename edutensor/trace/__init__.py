"""Where release 0.1.0 kept the recording's classes. Its programs and pickles look for them here."""
