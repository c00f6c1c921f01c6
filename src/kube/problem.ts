/** Something wrong with one field of an object. */
export interface Problem {
  /** A path such as `spec.template.spec.containers[0].image`. */
  readonly field: string;
  readonly message: string;
}

/** Flattens checks into one list. Write a check that may not apply as `condition && problem`. */
export function problemsOf(
  ...checks: readonly (Problem | readonly Problem[] | false | undefined | null | "" | 0)[]
): Problem[] {
  return checks.flatMap((check) => check || []);
}

export function invalid(field: string, value: unknown, why: string): Problem {
  const shown = JSON.stringify(value ?? null);
  return { field, message: `Invalid value: ${shown.length > 200 ? `${shown.slice(0, 200)}…` : shown}: ${why}` };
}

export function required(field: string, why?: string): Problem {
  return { field, message: why ? `Required value: ${why}` : "Required value" };
}

export function forbidden(field: string, why: string): Problem {
  return { field, message: `Forbidden: ${why}` };
}

export function unlessOneOf(field: string, value: string | undefined, allowed: readonly string[]): Problem[] {
  if (value === undefined || allowed.includes(value)) return [];
  const choices = allowed.map((choice) => JSON.stringify(choice)).join(", ");
  return [{ field, message: `Unsupported value: ${JSON.stringify(value)}: supported values: ${choices}` }];
}

export function ifNegative(field: string, value: number | undefined): Problem[] {
  return value !== undefined && value < 0 ? [invalid(field, value, "must be greater than or equal to 0")] : [];
}

/** One problem for each item whose identity an earlier item has. An item with no identity is left out. */
export function duplicates<T>(
  field: string,
  items: readonly T[] | undefined,
  identity: (item: T) => string | undefined,
): Problem[] {
  const seen = new Set<string>();
  return (items ?? []).flatMap((item, i) => {
    const id = identity(item);
    if (id === undefined) return [];
    if (seen.has(id)) return [{ field: `${field}[${i}]`, message: `Duplicate value: ${JSON.stringify(id)}` }];
    seen.add(id);
    return [];
  });
}

export function describeProblem({ field, message }: Problem): string {
  return `${field}: ${message}`;
}

/** What was already wrong, as after a write through `/scale`, must not block an unrelated edit. */
export function newProblems<T>(
  check: (object: T, old?: T) => readonly Problem[],
  object: T,
  old: T | undefined,
): Problem[] {
  const tolerated = new Set(old && check(old).map(describeProblem));
  return check(object, old).filter((problem) => !tolerated.has(describeProblem(problem)));
}

/** The warning, if it `applies`, for a setting that has to be accepted but will do nothing. */
export function noEffect(field: string, applies: unknown, why: string): Problem[] {
  return applies ? [{ field, message: `has no effect: ${why}` }] : [];
}
