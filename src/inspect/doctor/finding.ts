export interface Finding {
  readonly area: "CRDs" | "webhooks" | "certificates" | "leader" | "agents" | "take-over";
  readonly status: "ok" | "warning" | "problem";
  readonly message: string;
}

export type Result = Omit<Finding, "area">;

export const ok = (message: string): Result => ({ status: "ok", message });
export const warning = (message: string): Result => ({ status: "warning", message });
export const problem = (message: string): Result => ({ status: "problem", message });

const MOST_NAMED = 5;

export function some(names: readonly string[]): string {
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  return names.slice(0, MOST_NAMED).join(", ") + more;
}
