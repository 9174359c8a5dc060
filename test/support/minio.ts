export { BUCKET, canRunMinio, startMinio } from "../../lib/local/minio.ts";
