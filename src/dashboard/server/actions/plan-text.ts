import type { Forecast } from "#inspect/plan/report";
import { outcomeText, planNotes } from "#inspect/plan/text";
import type { PlanText } from "../../protocol.ts";

export function planText(forecast: Forecast): PlanText {
  return { objects: forecast.objects.map(outcomeText), notes: planNotes(forecast), warnings: forecast.warnings };
}
