import { expect, test } from "vitest";
import { withoutCredentials, withoutLiterals } from "./literals.ts";

const shown = (container) => JSON.stringify(withoutLiterals({ spec: { containers: [container] } }));

test.for([
  { env: [{ name: "DB_PASSWORD", value: "sesame" }] },
  { env: [{ name: "ANYTHING", value: "x9sesameQ" }] },
  { env: [{ name: "URL", value: "postgres://app:sesame@db/shop" }] },
  { args: ["--api-key=sesame"] },
  { args: ["--token", "sesame"] },
  { args: ["--password", "-sesame"] },
  { args: ["x9sesameQ7"] },
  ...[
    "password = sesame",
    "password:sesame",
    "run -password sesame",
    "redis --requirepass  sesame",
    "mysql -psesame",
  ].map((line) => ({ command: [line] })),
  ...["https://sesame@example.com", "root:sesame@tcp(db)", "curl -u admin:sesame", "postgres://u:a@sesame@h"].map(
    (line) => ({ args: [line] }),
  ),
  { livenessProbe: { httpGet: { path: "/health?k=sesame" } } },
  { args: ["--url=redis://:sesame@cache"] },
  { command: ["sh", "-c", "PASSWORD='open sesame' run"] },
  { command: ["sh", "-c", "run --password sesame --fast"] },
  { command: ["sh", "-c", "curl -H 'Authorization: Bearer sesame' localhost"] },
  { args: ['--config={"password":"sesame"}'] },
  { readinessProbe: { httpGet: { httpHeaders: [{ name: "Authorization", value: "sesame" }] } } },
  { metadata: { annotations: { "example.com/token": "sesame" } } },
])("%j is hidden", (container) => {
  expect(shown(container)).not.toContain("sesame");
  expect(shown(container)).toContain("(hidden ");
});

test("plain settings and references stay", () => {
  const env = ["debug", "eu-west-1", "30s", "true", "1.5", ""].map((value) => ({ name: "A", value }));
  const container = {
    image: "registry.example.com:5000/auth/keys@sha256:abc",
    args: [
      "--port",
      "80",
      "--level=debug",
      "--config=/etc/app/v2.yaml",
      "sleep 30 && exec nginx",
      "http://db.shop:5432/a",
    ],
    env: [...env, { name: "TOKEN", valueFrom: { secretKeyRef: { name: "db", key: "token" } } }],
  };
  expect(withoutLiterals(container)).toEqual(container);
});

test("a hidden value still shows whether it has changed", () => {
  const [a, again, b] = ["a", "a", "b"].map((value) => shown({ env: [{ name: "TOKEN", value }] }));
  expect([a === again, a === b]).toEqual([true, false]);
});

test("a change cause keeps its words, and loses its credentials", () => {
  for (const cause of ["Fix the auth bug, again", "kubectl set image deployment/web app=nginx:1.27 --record=true"])
    expect(withoutCredentials(cause)).toBe(cause);
  expect(withoutCredentials("kubectl set env deploy/web DB_PASSWORD=sesame")).toMatch(/DB_PASSWORD=\(hidden \w+\)$/);
});
