/** Edits between two words, where swapping neighbours is one. Beyond `most` it gives up, and returns Infinity. */
function distance(a: string, b: string, most: number): number {
  if (a === b) return 0;
  if (most === 0 || Math.abs(a.length - b.length) > most) return Infinity;
  let same = 0;
  while (a[same] === b[same]) same++;
  const after = (ofA: number, ofB: number): number => distance(a.slice(same + ofA), b.slice(same + ofB), most - 1);
  const swapped = a[same] === b[same + 1] && a[same + 1] === b[same];
  return 1 + Math.min(after(1, 1), after(1, 0), after(0, 1), swapped ? after(2, 2) : Infinity);
}

/** The candidate that the word is probably a misspelling of. Case does not count as an edit. */
export function nearest(
  word: string,
  candidates: readonly string[],
  most = word.length < 5 ? 1 : 2,
): string | undefined {
  const typed = word.toLowerCase();
  let best: { readonly candidate: string; readonly edits: number } | undefined;
  for (const candidate of candidates) {
    const edits = distance(typed, candidate.toLowerCase(), most);
    if (edits < (best?.edits ?? Infinity)) best = { candidate, edits };
  }
  return best?.candidate;
}

export const didYouMean = (word: string | undefined): string => (word ? `; did you mean "${word}"?` : "");
