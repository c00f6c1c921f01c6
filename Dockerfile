# The bundle is plain JavaScript, so it is built once for every platform.
FROM --platform=$BUILDPLATFORM node:24-slim AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY scripts/build.js scripts/evaluate.js scripts/protobuf.js scripts/
COPY src src
RUN node scripts/build.js && rm -r dist/plot && echo '{"type":"module"}' >dist/package.json

FROM gcr.io/distroless/nodejs24-debian12:nonroot
COPY --from=build /src/dist /app
COPY LICENSE /app/
USER 65532:65532
ENTRYPOINT ["/nodejs/bin/node", "/app/trimtab.js"]
