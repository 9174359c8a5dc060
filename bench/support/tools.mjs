// The tools of the backfill benchmark. `run(job)` measures one export into `job.folder`; `count(folder)` reads it back.
import { countCryo, runCryo } from "../peers/cryo.mjs";
import { countEthereumEtl, runEthereumEtl } from "../peers/ethereum-etl.mjs";
import { countEthers, runEthers } from "../peers/ethers.mjs";
import { varve } from "./measure.mjs";
import { countQuery } from "./output.mjs";

const ours = (label, ...flags) => ({
  label,
  ours: true,
  run: ({ url, from, to, folder }) =>
    varve("backfill", "--rpc", url, "--lake", folder, "--blocks", `${from}:${to}`, ...flags),
  async count(folder) {
    const sql = countQuery((dataset) => `raw_${dataset}`);
    return JSON.parse((await varve("query", "--lake", folder, "--format", "json", sql)).stdout)[0];
  },
});
const cryo = (label, settings) => ({ label, run: (job) => runCryo({ ...job, settings }), count: countCryo });
const ethereumEtl = (label, settings) => ({
  label,
  slow: true,
  run: (job) => runEthereumEtl({ ...job, settings }),
  count: countEthereumEtl,
});

export const TOOLS = {
  varve: ours("varve", "--raw-only"),
  "varve-all": ours("varve, all layers"),
  cryo: cryo("cryo, defaults", "defaults"),
  "cryo-alike": cryo("cryo, tuned, output like ours", "alike"),
  "cryo-tuned": cryo("cryo, tuned, its own output", "tuned"),
  etl: ethereumEtl("ethereum-etl, defaults", "defaults"),
  "etl-best": ethereumEtl("ethereum-etl, best settings", "best"),
  ethers: { label: "ethers + parquetjs-lite", slow: true, run: runEthers, count: countEthers },
};
