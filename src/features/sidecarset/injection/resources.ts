/** `resourcesPolicy`: a sidecar's resources from those of the pod's containers. */
import { addQuantities, evaluate, ZERO } from "#api/sidecarset/expression/evaluate";
import { ExpressionError, parseExpression } from "#api/sidecarset/expression/parse";
import type { ResourcesPolicy } from "#api/sidecarset/schema";
import { SIDES } from "#api/sidecarset/validate-sidecar";
import { compact } from "#kube/json";
import type { Container, Resources } from "#kube/objects";
import { COMPUTE_RESOURCES, effectiveResources } from "#kube/pod-resources";
import { formatQuantity, parseQuantity, type Quantity } from "#kube/quantity";
import { compileRegex } from "#kube/regex";
import { Unfit } from "./metadata.ts";

type Warn = (message: string) => void;

const matchers = new WeakMap<ResourcesPolicy, (name: string) => boolean>();

function targetsOf(policy: ResourcesPolicy, containers: readonly Container[]): Container[] {
  const regex = policy.targetContainersNameRegex ?? "";
  const matcher = matchers.get(policy) ?? compileRegex(regex);
  matchers.set(policy, matcher);
  const targets = containers.filter(({ name }) => matcher(name));
  if (targets.length === 0)
    throw new Unfit(`targetContainersNameRegex "${regex}" fits none of the pod's containers; widen it`);
  return targets;
}

function amountOf(
  policy: ResourcesPolicy,
  [side, name]: readonly [(typeof SIDES)[number], (typeof COMPUTE_RESOURCES)[number]],
  targets: readonly Container[],
  warn: Warn,
): string | undefined {
  const text = policy.resourcesExpr[side]?.[name];
  if (!text) return undefined;
  const expression = parseExpression(text, name);
  for (const { message } of expression.malformed) warn(`${side}.${name}: ${message}; it counts as 0`);
  const amounts = targets.map(({ resources }) => parseQuantity(effectiveResources(resources)[side][name] ?? ""));
  const unlimited = side === "limits" && !expression.constant ? targets[amounts.indexOf(undefined)] : undefined;
  if (unlimited) {
    warn(`it gets no ${name} limit, because container ${unlimited.name} has none`);
    return undefined;
  }
  const larger = (a: Quantity, b: Quantity): Quantity => (b.nanos > a.nanos ? b : a);
  const input = amounts
    .map((amount) => amount ?? ZERO)
    .reduce(policy.targetContainersMode === "max" ? larger : addQuantities);
  const result = evaluate(expression, input);
  if (side === "limits" && result.nanos === 0n) warn(`its ${name} limit comes to 0, which means no limit`);
  return formatQuantity(result);
}

/** `containers` are the pod's own that keep running. Throws `Unfit`. */
export function computeResources(policy: ResourcesPolicy, containers: readonly Container[], warn: Warn): Resources {
  const targets = targetsOf(policy, containers);
  const [limits, requests] = SIDES.map((side) => {
    const amounts = COMPUTE_RESOURCES.map((name) => {
      try {
        return [name, amountOf(policy, [side, name], targets, warn)];
      } catch (error) {
        throw error instanceof ExpressionError ? new Unfit(`resourcesExpr.${side}.${name}: ${error.message}`) : error;
      }
    });
    return compact(Object.fromEntries(amounts) as Record<string, string>);
  });
  return { limits, requests };
}
