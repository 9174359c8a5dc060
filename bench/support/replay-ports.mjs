// The process behind `startReplays`: one generated chain on a port per provider. Prints the URLs on one line.
const [folder, json] = process.argv.slice(2);
const { chain, providers } = JSON.parse(json);
const load = (name) => import(new URL(name, folder));
const [{ generate }, { View }, { serve }] = await Promise.all(["chain.mjs", "view.mjs", "server.mjs"].map(load));

const { chainId, blocks } = generate(chain);
const view = View.settled(blocks);
const servers = await Promise.all(providers.map((provider) => serve(view, { ...provider, chainId, truth: blocks })));
console.log(servers.map(({ url }) => url).join(" "));
