const START = ',"managedFields":[';
const END = ']},"spec":';

/**
 * Cuts `managedFields`, which is about half of a pod, from JSON as the API server writes it: last in `metadata`, before
 * `spec`. Neither marker can occur inside a string, where quotes are escaped. Any other layout is left as it is.
 */
export function cutManagedFields(text: string): string {
  let [kept, from] = ["", 0];
  for (let start = text.indexOf(START); start >= 0; ) {
    const end = text.indexOf("]", start);
    if (end < 0) break;
    if (text.startsWith(END, end)) [kept, from] = [kept + text.slice(from, start), end + 1];
    start = text.indexOf(START, end);
  }
  return kept + text.slice(from);
}
