/** Exchanges the token in a dashboard's address for its cookie. Resolves with a `fetch` of its paths. */
export async function signIn(address) {
  const exchange = await fetch(address, { redirect: "manual" });
  const [cookie] = exchange.headers.getSetCookie()[0].split(";");
  return (path) => fetch(new URL(path, address), { headers: { cookie } });
}
