export { MemoryError } from "./errors.js";
export { Memory } from "./memory.js";
export type * from "./types.js";
