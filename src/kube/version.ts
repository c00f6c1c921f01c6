import manifest from "../../package.json" with { type: "json" };

/** Trimtab's own version. */
export const VERSION: string = manifest.version;
