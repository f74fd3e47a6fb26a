import type { Pool, PoolConfig } from "pg";

export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };
export type Vector = readonly number[] | Float32Array | Float64Array;
/** A PostgreSQL interval, such as "90 days". */
export type Interval = string;
/** A message in the shape of the Vercel AI SDK, OpenAI, Anthropic or LangChain. */
export type Message = object;
/** A transcript, one message, or the text of a new message from the user. */
export type Messages = readonly Message[] | Message | string;

export type Embed = (texts: string[]) => readonly Vector[] | PromiseLike<readonly Vector[]>;
export type Extract = (prompt: string) => string | PromiseLike<string>;

export interface MemoryOptions {
  /** A URL, node-postgres's settings, or a pool that stays yours. By default, the PG* variables. */
  connection?: string | PoolConfig | Pool | undefined;
  /** The role's access to this tenant decides which calls work. */
  tenant: string;
  /** Without it, recall is by keyword. */
  embed?: Embed | undefined;
  /** The name of the embedding model, which the tenant may check. */
  model?: string | undefined;
  /** Your own model, which makes facts of the user's turns. Without it, only turns are stored. */
  extract?: Extract | undefined;
  /** How long `add` and `close` wait for `extract`. By default, 30 seconds. */
  extractTimeoutMs?: number | undefined;
  /** Gets the failures that do not fail a chat. By default they go to `console.warn`. */
  onWarning?: ((message: string) => void) | undefined;
}

export interface MemoryRecord {
  id: string;
  content: string;
  source: string;
  sourceRef: string | null;
  /** Null if the whole tenant shares it. */
  subject: string | null;
  session: string | null;
  writtenBy: string;
  key: string | null;
  metadata: Record<string, Json>;
  createdAt: Date;
  /** Null if it is permanent. */
  expiresAt: Date | null;
  trusted: boolean;
  reviewed: boolean;
  heldBecause: string | null;
  score: number | null;
  similarity: number | null;
  occurredAt: Date;
  outdated: boolean;
}

/** How much was deleted, and the remaining memories that were derived from it. */
export interface Erasure {
  memories: number;
  sharedCopies: number;
  descendants: string[];
  /** How many were left to a reviewer: an operator's memories, and evidence. */
  kept: number;
}

/** Whose memory a call is about. Your code names it, never the model. */
export interface Context {
  /** Null is for the memories that the whole tenant shares. */
  subject: string | null;
  session?: string | undefined;
}

export interface Chat {
  subject: string;
  session: string;
}

export interface AddOptions extends Chat {
  ttl?: Interval | undefined;
  /** Picks the messages that came from the user. A new turn in any other marks the session. */
  only?: ((message: Message, index: number) => boolean) | undefined;
  /** With false, `add` gives only the turns, and extraction goes on in the background. */
  wait?: boolean | undefined;
}

export interface RememberOptions extends Context {
  /** The least trusted input that the text was made from. */
  source: string;
  sourceRef?: string | undefined;
  key?: string | undefined;
  metadata?: object | undefined;
  ttl?: Interval | undefined;
  derivedFrom?: readonly string[] | undefined;
  occurredAt?: Date | undefined;
  embedding?: Vector | undefined;
}

interface Selection extends Context {
  k?: number | undefined;
  filter?: object | undefined;
  since?: Date | undefined;
  until?: Date | undefined;
}

export interface RecallOptions extends Selection {
  sources?: readonly string[] | undefined;
  embedding?: Vector | undefined;
}

export interface PromptBlockOptions extends RecallOptions {
  maxChars?: number | undefined;
  /** Texts that the model sees anyway, such as the transcript's turns. */
  exclude?: readonly string[] | undefined;
}

export interface ListOptions extends Selection {
  ids?: readonly string[] | undefined;
  key?: string | undefined;
  keyPrefix?: string | undefined;
  /** The last id of the page before. */
  before?: string | undefined;
  versions?: boolean | undefined;
  expiresBefore?: Date | undefined;
  forgotten?: boolean | undefined;
}

export interface ForgetOptions extends Context {
  /** The turn in which the user asked for it. Never take this from a model's tool. */
  askedIn?: string | undefined;
}

export interface ApproveOptions {
  subject: string;
  ttl?: Interval | undefined;
  permanent?: boolean | undefined;
}
