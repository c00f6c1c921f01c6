/** The ways in which a probe or a hook reaches into a container. */
import type { TypeOf } from "./fields.ts";
import { integer, intOrPercent, list, object, optional, text } from "./schema.ts";

const port = intOrPercent("A port's number, or its name in the container.");

export const execSchema = object("Runs a command in the container. Exit code 0 is success.", {
  command: optional(list("The program and its arguments. No shell reads them.", text())),
});

const httpGetSchema = object("Sends a GET request to the pod. A status from 200 to 399 is success.", {
  host: optional(text("Where to connect, instead of the pod's address.")),
  port,
  path: optional(text("The path, with any query.")),
  scheme: optional(text("HTTP, the default, or HTTPS. Certificates are not verified.")),
  httpHeaders: optional(
    list("Further headers.", object("One header.", { name: text("Its name."), value: text("Its value.") })),
  ),
});

const tcpSocketSchema = object("Opens a TCP connection to the pod.", {
  host: optional(text("Where to connect, instead of the pod's address.")),
  port,
});

export const handlerSchema = object("What to do. One field is set.", {
  exec: optional(execSchema),
  httpGet: optional(httpGetSchema),
  tcpSocket: optional(tcpSocketSchema),
});

export const grpcSchema = object("Calls gRPC's health check in the pod, without TLS. SERVING is success.", {
  port: integer("The port's number."),
  service: optional(text("The service to ask about. By default, the server as a whole.", { default: "" })),
});

export type Handler = TypeOf<typeof handlerSchema>;

/** Only a probe can use gRPC. */
export type ProbeHandler = Handler & { readonly grpc?: TypeOf<typeof grpcSchema> };

export interface NamedPort {
  readonly name?: string;
  readonly containerPort: number;
}

/** Undefined for a name that the container does not declare. */
export function portNumber(written: number | string, ports: readonly NamedPort[] = []): number | undefined {
  if (typeof written === "number") return written;
  return (
    ports.find(({ name }) => name === written)?.containerPort ?? (/^\d+$/.test(written) ? Number(written) : undefined)
  );
}
