/** For tests of what the workloads share, which may not import a feature themselves. */
import { planCloneSet } from "#features/cloneset/plan";
import { planDaemonSet } from "#features/daemonset/plan";
import { planStatefulSet } from "#features/statefulset/plan";

export const PLANS = { CloneSet: planCloneSet, StatefulSet: planStatefulSet, DaemonSet: planDaemonSet };
