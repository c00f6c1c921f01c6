import { type Clock, sleep, withTimeout } from "#kube/time";

const FRESH_FOR = 30_000;
const RETRY_AFTER = 3000;
/** A page must not hang on a server that does not answer. */
const PATIENCE = 1000;

export type Answer<T> = { readonly value: T } | { readonly error: unknown };

interface Entry<T> {
  readonly version: string;
  answer?: Answer<T>;
  expires: number;
  /** Resolves when the answer is in, or patience has run out. */
  awaited?: Promise<void>;
}

/** The API server's answers to questions that a page asks twice a second. An old one serves while it is renewed. */
export class RecentAnswers<T> {
  private readonly entries = new Map<string, Entry<T>>();

  constructor(private readonly clock: Clock) {}

  /** It asks anew, and waits, when `version` changes. Undefined while the server has yet to answer for the first time. */
  async get(key: string, version: string, ask: () => Promise<T>): Promise<Answer<T> | undefined> {
    const known = this.entries.get(key);
    if (known?.version !== version || known.expires <= this.clock.elapsed()) this.renew(key, version, ask);
    const entry = this.entries.get(key);
    await entry?.awaited;
    return entry?.answer;
  }

  forget(key: string): void {
    this.entries.delete(key);
  }

  private renew(key: string, version: string, ask: () => Promise<T>): void {
    const { clock, entries } = this;
    const known = entries.get(key);
    for (const [other, { expires }] of entries) if (expires + FRESH_FOR < clock.elapsed()) entries.delete(other);
    const entry: Entry<T> = { version, answer: known?.answer, expires: clock.elapsed() + FRESH_FOR };
    entries.set(key, entry);
    const answered = ask().then(
      (value) => void (entry.answer = { value }),
      (error: unknown) => {
        entry.expires = clock.elapsed() + RETRY_AFTER;
        if (known?.version !== version || !entry.answer || "error" in entry.answer) entry.answer = { error };
      },
    );
    if (known?.version !== version)
      entry.awaited = withTimeout(clock, PATIENCE, undefined, (over) =>
        Promise.race([answered, sleep(clock, PATIENCE, over)]),
      );
  }
}
