// The content of a document, as plain data: a notebook's JSON, or the text of any other file.

/**
 * @typedef {{id: string, cell_type: string, source: string | string[], metadata: any, outputs?: unknown[]}} Cell
 * @typedef {{cells: Cell[], metadata: any}} Notebook
 * @typedef {Notebook | string} Content
 */

/**
 * What a person typed. Running a notebook does not change it.
 * @param {Content} content
 */
export function typed(content) {
  if (typeof content === "string") return content;
  return JSON.stringify(content.cells.map((cell) => [cell.cell_type, [cell.source].flat().join("")]));
}

/**
 * The content with the outputs of another version, or with none.
 * @param {Content} content
 * @param {Content} other
 * @returns {Content}
 */
export function withOutputsOf(content, other = "") {
  if (typeof content === "string") return content;
  const outputs = new Map(typeof other === "string" ? [] : other.cells.map((cell) => [cell.id, cell.outputs]));
  const cells = content.cells.map((cell) => (cell.outputs ? { ...cell, outputs: outputs.get(cell.id) ?? [] } : cell));
  return { ...content, cells };
}

/**
 * A corrected lesson with the student's work in it. The build marks each cell with its `origin`, a
 * digest of its text. A cell that was not corrected stays as the student has it, and a cell that
 * the student added follows the one that it followed before.
 * @param {Notebook} lesson
 * @param {Notebook} mine
 * @returns {Notebook}
 */
export function carriedOver(lesson, mine) {
  /** @type {(cell: Cell) => string | undefined} A copy with no edition has only its answers marked. */
  const key = mine.metadata.edition
    ? (cell) => cell.metadata.origin
    : (cell) => (cell.metadata.nbgrader?.solution ? cell.metadata.nbgrader.grade_id : undefined);
  const groups = lesson.cells.map((cell) => [cell]);
  /** @type {Cell[]} */
  const before = [];
  let group = before;
  for (const cell of mine.cells) {
    const index = lesson.cells.findIndex((each) => key(each) && key(each) === key(cell));
    if (!/^(cell|check)-\d+$/.test(cell.id)) {
      group.push(cell);
    } else if (index >= 0) {
      group = groups[index];
      group[0] = { ...cell, id: group[0].id, metadata: { ...cell.metadata, ...group[0].metadata } };
    }
  }
  return { ...lesson, cells: [before, ...groups].flat() };
}
