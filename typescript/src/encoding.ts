/** JavaScript's values in the forms that PostgreSQL takes. */

import { describe, invalid } from "./errors.js";
import type { Message, Vector } from "./types.js";

// A backslash is matched too, so that the text "\u0000" is not taken for the character.
const REFUSED_ESCAPE = /\\(?:\\|u0000|ud[89a-f][0-9a-f]{2})/g;

/** What `unpack_embedding` reads, which is far quicker than an array. */
export function float32Bytes(vector: Vector): Buffer {
  const bytes = Buffer.allocUnsafe(4 * numbers(vector).length);
  const view = new DataView(bytes.buffer, bytes.byteOffset);
  for (let at = 0; at < vector.length; at++) view.setFloat32(4 * at, vector[at] as number, true);
  return bytes;
}

/** A vector for a JSON message. */
export function packed(vector: Vector): string {
  return float32Bytes(vector).toString("base64");
}

function numbers(vector: Vector): Vector {
  const isTyped = vector instanceof Float32Array || vector instanceof Float64Array;
  if (isTyped || (Array.isArray(vector) && vector.every((each) => typeof each === "number"))) {
    return vector;
  }
  throw invalid("an embedding must be a flat list of numbers");
}

/** Refuses what JSON would drop or change, since a filter without a condition finds more. */
export function toJson(what: "metadata" | "filter", value: object | undefined): string | undefined {
  if (value === undefined || value === null) return undefined;
  return stringify(what, value, (name, each) => {
    const isLost =
      (each === undefined && what === "filter") ||
      (typeof each === "number" && !Number.isFinite(each)) ||
      typeof each === "function" ||
      [Map, Set, RegExp].some((type) => each instanceof type);
    if (isLost) throw new TypeError(`JSON has no form for the value of "${name}"`);
    return each;
  });
}

/** Mends what PostgreSQL refuses, or one odd tool result would fail a chat from then on. */
export function transcriptJson(messages: readonly Message[]): string {
  const text = stringify("messages", messages, function (name, each) {
    // A file's bytes say nothing about where it came from.
    if (ArrayBuffer.isView(this[name])) return "<bytes>";
    return typeof each === "bigint" ? String(each) : each;
  });
  return mended(text);
}

/** Texts as a transcript stores them. */
export function textsJson(texts: readonly string[]): string {
  return mended(JSON.stringify(texts));
}

function mended(json: string): string {
  return json.replace(REFUSED_ESCAPE, (found) => (found === "\\\\" ? found : "\ufffd"));
}

/** `text` as a transcript stores it, with U+FFFD for each NUL and lone surrogate. */
export function sendable(text: string): string {
  return text.replaceAll("\0", "\ufffd").replace(/\p{Surrogate}/gu, "\ufffd");
}

type Replacer = (this: Record<string, unknown>, name: string, value: unknown) => unknown;

function stringify(what: string, value: object, replacer: Replacer): string {
  try {
    return JSON.stringify(value, replacer);
  } catch (error) {
    throw invalid(`cannot send ${what}: ${describe(error)}`);
  }
}
