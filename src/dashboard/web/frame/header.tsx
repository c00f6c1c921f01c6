import type { ReactNode } from "react";
import { Link, useLocation } from "wouter";
import { useSession } from "../data/session.tsx";
import { Icon } from "../widgets/icon.tsx";
import { pickTheme, useTheme } from "./theme.ts";

const VIEWS = { "/": "Overview", "/protection": "Protection", "/preview": "Preview" };

export function Header(): ReactNode {
  const [path] = useLocation();
  const session = useSession().data;
  const other = useTheme() === "dark" ? "light" : "dark";
  return (
    <header className="top">
      <span className="brand" title={session && `Trimtab ${session.version}`}>
        <img src="/assets/icon.svg" alt="" width={22} height={22} />
        Trimtab
      </span>
      <nav aria-label="Views">
        {Object.entries(VIEWS).map(([href, label]) => (
          <Link key={href} href={href} aria-current={href === path ? "page" : undefined}>
            {label}
          </Link>
        ))}
      </nav>
      <ul className="scope" aria-label="Connection">
        {session?.context && (
          <li>
            Context <b>{session.context}</b>
          </li>
        )}
        {session?.onlyNamespace && (
          <li>
            Namespace <b>{session.onlyNamespace}</b>
          </li>
        )}
        {session && !session.onlyNamespace && <li>All namespaces</li>}
        {session?.readOnly && (
          <li className="tag">
            <Icon name="lock" /> Read-only
          </li>
        )}
      </ul>
      <button
        type="button"
        className="quiet theme"
        aria-label={`Use the ${other} theme`}
        title={`Use the ${other} theme`}
        onClick={() => pickTheme(other)}
      >
        <Icon name={other === "dark" ? "moon" : "sun"} />
      </button>
    </header>
  );
}
