import type { Command } from "commander";
import type { Environment } from "#kube/config/connection";

/** What a command gets from the process. `main.ts` is the only file that reads it directly. */
export interface Invocation {
  readonly env: Environment;
  /** Aborts on Ctrl-C, SIGTERM or a closed terminal. */
  readonly signal: AbortSignal;
  readonly executable: string;
  readonly in: NodeJS.ReadStream;
  readonly out: NodeJS.WriteStream;
  readonly err: NodeJS.WriteStream;
}

/** Gives a command its arguments, options and action. */
export type Declare = (command: Command, invocation: Invocation) => void;
