const WORKERS = `cloneset statefulset daemonset sidecarset uniteddeployment workloadspread broadcastjob advancedcronjob
  persistentpodstate podunavailablebudget resourcedistribution sidecarterminator imagepulljob nodeimage crr
  podprobemarker nodepodprobe`;

const OTHERS = `logtostderr logging-format enable-pprof pprof-addr leader-election-resource-lock sync-period
  controller-cache-sync-timeout expectation-timeout rate-limiter-base-delay rate-limiter-max-delay rate-limiter-qps
  rate-limiter-bucket-size disable-no-deepcopy allow-privileged protection-log-path`;

/** OpenKruise's flags that are accepted and have no effect, unless a feature declares one of the same name. */
export const INERT_FLAGS: readonly string[] = [
  ...WORKERS.split(/\s+/).map((name) => `${name}-workers`),
  ...OTHERS.split(/\s+/),
];
