import { imageListPullJobKind, imagePullJobKind, nodeImageKind } from "../../api/images/kind.ts";
import type { Feature } from "../../runtime/feature.ts";

export const images: Feature = { kinds: [nodeImageKind, imagePullJobKind, imageListPullJobKind], permissions: [] };
