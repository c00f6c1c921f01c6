/** Who may talk to the server: a browser on this machine that has been given the address, on our own page. */
import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import type { Context, MiddlewareHandler } from "hono";
import { getCookie, setCookie } from "hono/cookie";
import { secureHeaders } from "hono/secure-headers";

export const LOOPBACK = "127.0.0.1";
const HOST_NAMES = [LOOPBACK, "localhost"];
const [NONE, SELF] = [["'none'"], ["'self'"]];

export const strictHeaders: MiddlewareHandler = secureHeaders({
  contentSecurityPolicy: {
    ...{ defaultSrc: NONE, baseUri: NONE, formAction: NONE, frameAncestors: NONE },
    ...{ scriptSrc: SELF, styleSrc: SELF, imgSrc: SELF, connectSrc: SELF },
    requireTrustedTypesFor: ["'script'"],
  },
  xFrameOptions: "DENY",
  // Under no-referrer, some browsers would send our own writes with `Origin: null`.
  referrerPolicy: "same-origin",
  strictTransportSecurity: false,
});

const newSecret = (): string => randomBytes(32).toString("base64url");
const hashed = (text: string): Buffer => createHash("sha256").update(text).digest();
const isSame = (given: string | undefined, secret: string | undefined): boolean =>
  given !== undefined && secret !== undefined && timingSafeEqual(hashed(given), hashed(secret));

export class Guards {
  /** Set once the server listens. */
  port = 0;
  private readonly token = newSecret();
  private readonly session = newSecret();
  private singleUseToken?: string;

  /** Browsers keep cookies by host and not by port, so two dashboards would overwrite one name. */
  private get cookie(): string {
    return `trimtab-${this.port}`;
  }

  get address(): string {
    return `http://${LOOPBACK}:${this.port}/?token=${this.token}`;
  }

  /** For a browser's command line, which every user of the machine can read. It works once. */
  singleUseAddress(): string {
    this.singleUseToken = newSecret();
    return `http://${LOOPBACK}:${this.port}/?token=${this.singleUseToken}`;
  }

  /** Why the request is not one that our own page would make, if it is not. */
  foreignness({ req }: Context): string | undefined {
    const [host, origin, site] = ["host", "origin", "sec-fetch-site"].map((name) => req.header(name));
    // Any other name may be one that a web site has pointed at this machine.
    const hosts = HOST_NAMES.flatMap((name) => [`${name}:${this.port}`, ...(this.port === 80 ? [name] : [])]);
    if (!hosts.includes(host ?? "")) return `the Host header must be ${hosts.join(" or ")}`;
    const reads = req.method === "GET" || req.method === "HEAD";
    if (origin === undefined ? !reads : origin !== `http://${host}`) return `the Origin header must be http://${host}`;
    // A page on another port of this machine is the same site, so its requests do carry the cookie.
    const embedded = site !== undefined && site !== "same-origin" && site !== "none";
    return embedded && req.path.startsWith("/api/") ? "only the dashboard's own page may ask for this" : undefined;
  }

  /** Sets the cookie if the token is right. */
  exchange(context: Context, token: string): boolean {
    if (isSame(token, this.singleUseToken)) this.singleUseToken = undefined;
    else if (!isSame(token, this.token)) return false;
    setCookie(context, this.cookie, this.session, { httpOnly: true, sameSite: "Strict", path: "/" });
    return true;
  }

  hasSession(context: Context): boolean {
    return isSame(getCookie(context, this.cookie), this.session);
  }
}
