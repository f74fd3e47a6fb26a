const INVALID_VALUE = "22023";
const UNKNOWN_SCHEMA = "3F000";

/** A call failed. `sqlstate` is undefined if the database did not answer. */
export class MemoryError extends Error {
  override readonly name = "MemoryError";

  constructor(
    message: string,
    readonly hint?: string,
    readonly sqlstate?: string,
    options?: ErrorOptions,
  ) {
    super(hint ? `${message.replace(/\.$/, "")}. ${hint}` : message, options);
  }
}

export function invalid(message: string, hint?: string): MemoryError {
  return new MemoryError(message, hint, INVALID_VALUE);
}

export function isInvalid(error: unknown): boolean {
  return error instanceof MemoryError && error.sqlstate === INVALID_VALUE;
}

export function describe(error: unknown): string {
  // Node gives an error with no message of its own when every address of a host has failed.
  if (error instanceof AggregateError) return error.errors.map(describe).join("; ");
  return error instanceof Error ? error.message : String(error);
}

/** Goes by its fields, since the application's pool may come from another copy of node-postgres. */
export function explain(cause: unknown): MemoryError {
  const { severity, code, hint } = cause as Partial<Record<"severity" | "code" | "hint", string>>;
  if (!severity) {
    const advice = "Check the connection's settings, and that the server is running.";
    return new MemoryError(describe(cause), advice, undefined, { cause });
  }
  if (code === UNKNOWN_SCHEMA) {
    const advice =
      "Connect to the database that has it, or run CREATE EXTENSION agent_memory here.";
    return new MemoryError("agent_memory is not installed in this database", advice, code);
  }
  return new MemoryError(describe(cause), hint, code, { cause });
}
