/** Light or dark: as the system prefers, until the user picks the other. */
import { useSyncExternalStore } from "react";

export type Theme = "light" | "dark";

const STORAGE_KEY = "trimtab-theme";
const CHANGED = "trimtab-theme-change";
const prefersDark = window.matchMedia("(prefers-color-scheme: dark)");
const { dataset } = document.documentElement;

const systemTheme = (): Theme => (prefersDark.matches ? "dark" : "light");
const presentTheme = (): Theme =>
  dataset.theme === "dark" || dataset.theme === "light" ? dataset.theme : systemTheme();

function withStorage(act: (storage: Storage) => void): void {
  try {
    act(window.localStorage);
  } catch {
    // The browser forbids storage, so the choice lasts only as long as the page.
  }
}

export function restoreTheme(): void {
  withStorage((storage) => (dataset.theme = storage.getItem(STORAGE_KEY) ?? ""));
}

/** Picking the system's own theme goes back to following the system. */
export function pickTheme(theme: Theme): void {
  const choice = theme === systemTheme() ? "" : theme;
  dataset.theme = choice;
  withStorage((storage) => storage.setItem(STORAGE_KEY, choice));
  window.dispatchEvent(new Event(CHANGED));
}

function subscribe(listener: () => void): () => void {
  const lifetime = new AbortController();
  prefersDark.addEventListener("change", listener, { signal: lifetime.signal });
  window.addEventListener(CHANGED, listener, { signal: lifetime.signal });
  return () => lifetime.abort();
}

export const useTheme = (): Theme => useSyncExternalStore(subscribe, presentTheme);
