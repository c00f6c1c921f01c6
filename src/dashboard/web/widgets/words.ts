const NUMBERS = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });
const COLLATOR = new Intl.Collator("en", { numeric: true });

export const formatNumber = (value: number): string => NUMBERS.format(value);

export const counted = (count: number, noun: string): string =>
  `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const capitalised = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);

/** `web-2` comes before `web-10`. */
export const compareNames = (a: string, b: string): number => COLLATOR.compare(a, b);

export const qualified = ({ namespace, name }: { readonly namespace?: string; readonly name: string }): string =>
  namespace ? `${namespace}/${name}` : name;
