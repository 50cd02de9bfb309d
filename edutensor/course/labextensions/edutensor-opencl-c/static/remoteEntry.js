// A JupyterLab extension that edits .cl files as C. Jupyter takes them for Common Lisp, whose
// comments start with `;;`, and has no setting for that.
//
// This is the interface that webpack's module federation would generate, so nothing is built.

{
  /** @type {any} JupyterLab's own packages, by name and version */
  let shared;

  const container = {
    /** @param {any} scope */
    init(scope) {
      shared = scope;
    },
    async get() {
      const [codemirror] = Object.values(shared["@jupyterlab/codemirror"]);
      const { IEditorLanguageRegistry } = (await codemirror.get())();
      const plugin = {
        id: "edutensor-opencl-c:plugin",
        autoStart: true,
        requires: [IEditorLanguageRegistry],
        // The first language that lists a suffix gets it, and C comes before Common Lisp.
        activate: (/** @type {any} */ _, /** @type {any} */ languages) => {
          languages.findByName("C").extensions.push("cl");
        },
      };
      return () => ({ __esModule: true, default: plugin });
    },
  };
  Object.assign(window, { _JUPYTERLAB: { ...Reflect.get(window, "_JUPYTERLAB"), "edutensor-opencl-c": container } });
}
