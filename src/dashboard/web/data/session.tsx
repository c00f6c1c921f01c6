import { createContext, type ReactNode, use } from "react";
import type { Session } from "../../protocol.ts";
import { type Polled, SELDOM, usePoll } from "./poll.ts";

const SessionContext = createContext<Polled<Session>>({});

export function SessionProvider({ children }: { readonly children: ReactNode }): ReactNode {
  return <SessionContext value={usePoll<Session>("/api/session", SELDOM)}>{children}</SessionContext>;
}

export const useSession = (): Polled<Session> => use(SessionContext);
