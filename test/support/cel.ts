/** A webhook's match conditions, judged as the API server judges them. */
import { Environment } from "@marcbachmann/cel-js";

const environment = new Environment({ unlistedVariablesAreDyn: true });
const programs = new Map();

/** Throws if an expression cannot be evaluated, which on a real server refuses the request. */
export function conditionsHold({ matchConditions = [] }, { object = null, oldObject = null, ...rest }) {
  if (matchConditions.length === 0) return true;
  // As JSON, in which an absent field is not there at all.
  const variables = JSON.parse(JSON.stringify({ object, oldObject, request: rest }));
  return matchConditions.every(({ expression }) => {
    if (!programs.has(expression)) programs.set(expression, environment.parse(expression));
    return programs.get(expression)(variables);
  });
}
