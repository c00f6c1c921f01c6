import { destination, pino, stdTimeFunctions } from "pino";

/** A fixed message with fields. Users' text goes in the fields, where JSON escapes it. */
export interface Logger {
  debug(fields: object, message: string): void;
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

export type LogLevel = keyof Logger | "silent";

export function jsonLogger(level: LogLevel): Logger {
  const formatters = { level: (label: string): object => ({ level: label }) };
  return pino(
    { level, base: null, timestamp: stdTimeFunctions.isoTime, formatters },
    destination({ fd: 2, sync: true }),
  );
}
