import { expect, test } from "vitest";
import { parseRequest } from "./request.ts";
import { Shaper } from "./shaping.ts";

const rules = { resourceRules: [{ verbs: ["*"], apiGroups: [""], resources: ["pods"], namespaces: ["*"] }] };
const pod = (name) => parseRequest("PATCH", `/api/v1/namespaces/shop/pods/${name}`);

function shaperOf(...limits) {
  const clock = { time: 0, elapsed: () => clock.time };
  const shaper = new Shaper(clock);
  shaper.configure([{ name: "brake", rateLimiting: { ratePolicies: limits.map((each) => ({ rules, ...each })) } }], "");
  return { shaper, clock };
}

test("a request that is refused by the cap uses no token", () => {
  const { shaper } = shaperOf({ bucket: { qps: 1, burst: 2 } }, { maxInFlight: 1 });
  const done = shaper.admit(pod("a"));
  expect(() => shaper.admit(pod("b"))).toThrow("1 requests are in flight");
  done(200);
  shaper.admit(pod("b"))(200);
  expect(() => shaper.admit(pod("c"))).toThrow("its bucket is empty");
  shaper.admit(pod("c/status"));
});

test("back-off begins after the allowed failures, doubles up to its limit for that object alone, and ends with a success", () => {
  const exponentialBackoff = { baseDelayInMillisecond: 100, maxDelayInMillisecond: 300, continuouslyFailureTimes: 1 };
  const { shaper, clock } = shaperOf({ exponentialBackoff });
  shaper.admit(pod("a"))(500);
  for (const delay of [100, 200, 300, 300]) {
    shaper.admit(pod("a"))(409);
    clock.time += delay - 1;
    expect(() => shaper.admit(pod("a"))).toThrow("times in a row");
    shaper.admit(pod("b"))(200);
    clock.time++;
  }
  for (const code of [200, 500, 200]) shaper.admit(pod("a"))(code);
});

test("a review that a policy names is blocked", () => {
  const shaper = new Shaper({});
  const rule = { operations: ["DELETE"], apiGroups: [""], apiVersions: ["*"], resources: ["pods"] };
  shaper.configure([{ name: "off", circuitBreaking: { webhook: { admissionRules: [rule] } } }], "");
  const review = { operation: "DELETE", resource: { group: "", version: "v1", resource: "pods" } };
  const reviews = [review, { ...review, operation: "CREATE" }, { ...review, subResource: "status" }];
  expect(reviews.map((each) => shaper.blockerOf(each, true))).toEqual(["off", undefined, undefined]);
});

test.for([
  ["GET", "/api/v1/pods?watch=1", { verb: "watch", target: { resource: "pods", namespace: undefined } }],
  ["GET", "/apis/apps/v1/watch/namespaces/a/deployments", { verb: "watch", target: { group: "apps", namespace: "a" } }],
  ["PUT", "/api/v1/namespaces/a/finalize", { verb: "update", target: { resource: "namespaces", name: "a" } }],
  ["DELETE", "/api/v1/namespaces/%61/pods", { verb: "deletecollection", target: { namespace: "a" } }],
])("%s %s is read as the server reads it", ([method, url, expected]) => {
  expect(parseRequest(method, url)).toMatchObject(expected);
});

test.for(["/api/v1/namespaces/a/../b/pods", "//api/v1/pods", "/api/%zz"])("the path %s is refused", (url) => {
  expect(() => parseRequest("GET", url)).toThrow("the path");
});
