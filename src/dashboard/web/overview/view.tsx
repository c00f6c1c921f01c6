import { type ReactNode, useMemo } from "react";
import { Link } from "wouter";
import { navigate, useSearch } from "wouter/use-browser-location";
import type { Live, Row, RowChanges } from "../../protocol.ts";
import { type Feed, LIVE, useFeed } from "../data/poll.ts";
import { useSession } from "../data/session.tsx";
import { LiveView, Placeholder, Title } from "../frame/states.tsx";
import { withQuery } from "../routes.ts";
import { counted } from "../widgets/words.ts";
import { FilterBar, StateCounts } from "./filters.tsx";
import { RowList } from "./list.tsx";
import { type Filters, filtersOf, matching, mergeRows, type Rows } from "./rows.ts";

const FEED: Feed<Live<RowChanges>, Live<Rows>> = {
  pace: LIVE,
  path: (held) => withQuery("/api/overview", { since: held?.version }),
  merge: mergeRows,
};

/** `partial`: some kinds could not be read. */
function NoRows({ partial }: { readonly partial: boolean }): ReactNode {
  const namespace = useSession().data?.onlyNamespace;
  return (
    <Placeholder icon="box" heading="No workloads or releases" level="h1">
      <p>
        There are none in {namespace ? `namespace ${namespace}` : "this cluster"}
        {partial && " that you may see"}. A new one shows here at once.
      </p>
      <Link href="/preview">Preview a manifest</Link>
    </Placeholder>
  );
}

function Overview({ rows }: { readonly rows: readonly Row[] }): ReactNode {
  const search = useSearch();
  const filters = useMemo(() => filtersOf(search), [search]);
  const found = useMemo(() => matching(rows, filters), [rows, filters]);
  const shown = useMemo(
    () => found.filter(({ attention }) => !filters.state || attention === filters.state),
    [found, filters],
  );
  // Typing leaves no trail in the history, and a choice does.
  const change = (changes: Partial<Filters>): void =>
    navigate(withQuery("/", { ...filters, ...changes }), { replace: "q" in changes });
  return (
    <>
      <h1 className="unseen">Overview</h1>
      <StateCounts rows={found} filters={filters} change={change} />
      <FilterBar rows={rows} filters={filters} change={change} />
      <p className="unseen" role="status">
        {search && `${counted(shown.length, "row")} found`}
      </p>
      {shown.length > 0 ? (
        <RowList rows={shown} />
      ) : (
        <Placeholder icon="search" heading="Nothing matches" level="h2">
          <Link href="/">Clear the search and filters</Link>
        </Placeholder>
      )}
    </>
  );
}

export function OverviewView(): ReactNode {
  return (
    <>
      <Title text="Overview" />
      <LiveView<Rows> subject="The overview" polled={useFeed(FEED)}>
        {({ rows, warnings }) =>
          rows.length > 0 ? <Overview rows={rows} /> : <NoRows partial={warnings.length > 0} />
        }
      </LiveView>
    </>
  );
}
