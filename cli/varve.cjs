#!/usr/bin/env node
// DuckDB's statements and file writes share Node's thread pool. Its size is fixed at first use, which loading an ES
// module already is, so this file is CommonJS.
process.env.UV_THREADPOOL_SIZE ??= "24";
import("../dist/cli/main.js");
