/** What must hold on simulated and on real nodes alike when a native sidecar gets a new image. */
import { expect } from "vitest";

export const proxy = (image, more) => ({
  initContainers: [{ name: "proxy", image, restartPolicy: "Always", ...more }],
});

/** The same pods run the same application containers, and each sidecar has restarted once, on the image. */
export function expectOnlySidecarsRestarted(before, after, image) {
  const apps = (pods) => pods.map(({ metadata, status }) => [metadata.uid, status.containerStatuses[0].containerID]);
  expect(apps(after)).toEqual(apps(before));
  for (const { status } of after)
    expect(status.initContainerStatuses).toMatchObject([
      { image: expect.stringContaining(image), restartCount: 1, ready: true },
    ]);
}
