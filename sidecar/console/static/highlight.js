import { h } from "./dom.js";

export const KEYWORDS = `SELECT FROM WHERE GROUP BY HAVING ORDER LIMIT AS AND OR NOT IN IS NULL LIKE REGEXP BETWEEN
  DISTINCT CASE WHEN THEN ELSE END JOIN LEFT OUTER ON ASC DESC WITH INTO UNION ALL OUTPUT EVERY OVER
  PARTITION CROSS APPLY TIMESTAMP TRUE FALSE`.split(/\s+/);

const TOKEN = /(?<comment>--.*|\/\*[^]*?\*\/)|(?<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|(?<number>\d[\d.]*)|(?<call>[\p{L}_][\p{L}\w:]*(?=\())|(?<word>[\p{L}_][\p{L}\w]*)|[^]/gu;

/** The text as coloured pieces. The piece that holds the offset `mistake` is marked. */
export function highlighted(text, mistake = -1) {
  const pieces = [...text.matchAll(TOKEN)].map(({ 0: piece, index, groups }) => {
    const kind = KEYWORDS.includes(piece.toUpperCase()) ? "keyword" : Object.keys(groups).find((name) => groups[name]);
    if (index <= mistake && mistake < index + piece.length) return h("mark", piece === "\n" ? " \n" : piece);
    return kind && kind !== "word" ? h(`span.is-${kind}`, piece) : piece;
  });
  return mistake >= text.length ? [...pieces, h("mark", " ")] : pieces;
}
