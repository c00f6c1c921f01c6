import { FLOW_CONTROLS, type FlowControl } from "#api/flow-control/kind";
import { celRequirement, withLabels } from "#kube/cel";
import { compareText } from "#kube/json";
import { entry, type KubeObject, type LabelSelector } from "#kube/objects";
import { isEmptySelector, matches, requirementsOf } from "#kube/selector";
import { type Reservation, refusedBy, tooManyRequests } from "#runtime/admission/reservations/reservation";
import { policiesIn, type Scope, type ScopedRule } from "#runtime/admission/scope/scope";
import { source } from "#runtime/view";
import { isActive, isMirror, slimPod } from "#workload/pod/pod";
import { POD_DELETE, POD_EVICT, storedPod } from "#workload/pod/requests";
import { blockageOf, charge, counted, openLedger, refund, resetNotice, statusOf } from "./ledger.ts";

/** The largest Retry-After that we send. Clients sleep for it up to ten times, so the true wait could hang them. */
const LONGEST_RETRY_SECONDS = 10;

export const flowControlSource = source(FLOW_CONTROLS);

function whitelistOf({ spec }: FlowControl): LabelSelector | undefined {
  return spec?.whiteListSelector && !isEmptySelector(spec.whiteListSelector) ? spec.whiteListSelector : undefined;
}

export function deletionReservation(name: string, { metadata: { uid, labels } }: KubeObject): Reservation<FlowControl> {
  return {
    source: flowControlSource,
    address: { name },
    decide(control, { now }) {
      if (matches(whitelistOf(control), labels)) return {};
      const opened = openLedger(control, now);
      const ledger = refund(opened, uid);
      const blockage = blockageOf(ledger);
      if (blockage) {
        const wait = Math.ceil(((blockage.reopensAt ?? Infinity) - now) / 1000);
        const message = `forbidden by ${FLOW_CONTROLS.kind} ${name}: ${blockage.message}`;
        const answer = tooManyRequests(message, Math.min(Math.max(wait, 1), LONGEST_RETRY_SECONDS));
        return { refusal: refusedBy(FLOW_CONTROLS, name, answer), effects: [counted(control, "refused")] };
      }
      const earlier = entry(opened.pending, uid);
      // A repeated request gets a new time, so that undoing the first request cannot remove a charge that this one
      // needs.
      const charged = charge(ledger, uid, Math.max(ledger.now, earlier ? Date.parse(earlier) + 1 : 0));
      const status = statusOf(charged, control.status);
      if (earlier) return { status };
      return {
        status,
        effects: [counted(control, "charged"), ...resetNotice(control, ledger)],
        undo: (later) =>
          entry(later.status?.pending, uid) === charged.lastChargeTime
            ? statusOf(refund(openLedger(later, now), uid), later.status)
            : undefined,
      };
    },
  };
}

function scopesOf(control: FlowControl): Scope[] {
  const whitelist = whitelistOf(control);
  return [
    {
      condition: whitelist && `!${withLabels("oldObject", requirementsOf(whitelist).map(celRequirement).join(" && "))}`,
    },
  ];
}

export const flowControlRule: ScopedRule = {
  requests: [POD_DELETE, POD_EVICT],
  policies: policiesIn(flowControlSource, scopesOf),
  review(request, { view }) {
    const controls = view.all(flowControlSource);
    const pod = controls.length > 0 ? storedPod(request, view) : undefined;
    if (!pod || isMirror(pod) || !isActive(slimPod(pod))) return {};
    const names = controls
      .filter((control) => !matches(whitelistOf(control), pod.metadata.labels))
      .map(({ metadata }) => metadata.name);
    return { reservations: names.sort(compareText).map((name) => deletionReservation(name, pod)) };
  },
};
