import { expect, test } from "vitest";
import { ApiError } from "../errors.ts";
import { CONFIG_MAPS, SECRETS } from "../resource.ts";
import { safeMessageOf } from "./secret-errors.ts";

const WITHHELD = "(its message is withheld, as it may quote the Secret)";

test.for([
  [
    'admission webhook "a.example.com" denied the request: hunter2',
    'admission webhook "a.example.com" denied the request',
  ],
  ['secrets "db" is forbidden: exceeded quota: small, requested: secrets=1', "exceeded quota: small"],
  [
    'secrets "db" is forbidden: User "ann" cannot create resource "secrets" in',
    'User "ann" cannot create resource "secrets"',
  ],
  [
    '"" is invalid: patch: Invalid value: {"data":{"a":"exceeded quota: hunter2"}}',
    `the API server answered 403 ${WITHHELD}`,
  ],
])("of a Secret's refusal %j only the harmless part is kept", ([message, kept]) => {
  expect(safeMessageOf(SECRETS, new ApiError(403, { message }))).toBe(kept);
  expect(safeMessageOf(CONFIG_MAPS, new ApiError(403, { message: `${message}\nmore` }))).toBe(message);
});

test("the fields at fault are named without their values", () => {
  const causes = [
    { reason: "FieldValueInvalid", field: "data[.dockerconfigjson]", message: "invalid character 'h'" },
    { reason: "FieldValueInvalid", field: "data[a=hunter2]" },
  ];
  expect(safeMessageOf(SECRETS, new ApiError(422, { message: "hunter2", details: { causes } }))).toBe(
    `the API server answered 422; data[.dockerconfigjson]: Invalid ${WITHHELD}`,
  );
});
