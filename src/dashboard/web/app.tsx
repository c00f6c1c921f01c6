import { type ReactNode, useEffect, useRef } from "react";
import { Link, Redirect, Route, Switch, useLocation } from "wouter";
import { SessionProvider } from "./data/session.tsx";
import { Boundary } from "./frame/boundary.tsx";
import { Header } from "./frame/header.tsx";
import { Placeholder, Title } from "./frame/states.tsx";
import { OverviewView } from "./overview/view.tsx";
import { NO_NAMESPACE, pathTo, RELEASE_KIND } from "./routes.ts";
import { PreviewView } from "./views/preview.tsx";
import { ProtectionView } from "./views/protection.tsx";
import { ReleaseView } from "./views/release.tsx";
import { WorkloadView } from "./views/workload.tsx";

function Routes(): ReactNode {
  return (
    <Switch>
      <Route path="/" component={OverviewView} />
      <Route path="/releases/:namespace/:name">{(address) => <ReleaseView {...address} />}</Route>
      <Route path="/workloads/:kind/:namespace/:name">
        {({ kind, namespace, name }) =>
          kind === RELEASE_KIND ? (
            <Redirect replace to={pathTo({ kind, namespace, name })} />
          ) : (
            <WorkloadView kind={kind} namespace={namespace === NO_NAMESPACE ? undefined : namespace} name={name} />
          )
        }
      </Route>
      <Route path="/protection" component={ProtectionView} />
      <Route path="/preview" component={PreviewView} />
      <Route>
        <Title text="No such page" />
        <Placeholder icon="question" heading="No such page" level="h1">
          <Link href="/">Go to the overview</Link>
        </Placeholder>
      </Route>
    </Switch>
  );
}

export function App(): ReactNode {
  const [path] = useLocation();
  const main = useRef<HTMLElement>(null);
  const shown = useRef(path);
  // As after loading a page: the keyboard and a screen reader start at the top of the new view.
  useEffect(() => {
    if (shown.current === path) return;
    shown.current = path;
    main.current?.focus({ preventScroll: true });
    window.scrollTo(0, 0);
  }, [path]);
  return (
    <SessionProvider>
      <a className="skip" href="#main">
        Skip to content
      </a>
      <Header />
      <main id="main" ref={main} tabIndex={-1}>
        {/* The key also keeps one object's data from ever showing under another's address. */}
        <Boundary key={path}>
          <Routes />
        </Boundary>
      </main>
    </SessionProvider>
  );
}
