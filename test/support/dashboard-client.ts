/** Exchanges the token in a dashboard's address for its cookie. Resolves with a `fetch` of its paths, which posts a `body`. */
export async function signIn(address) {
  const exchange = await fetch(address, { redirect: "manual" });
  const [cookie] = exchange.headers.getSetCookie()[0].split(";");
  const headers = { cookie, origin: new URL(address).origin };
  return (path, body) =>
    fetch(new URL(path, address), { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
}
