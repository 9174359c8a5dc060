import { join } from "node:path";
import { fetchWithMaven, QUICK_JVM, requireJavaAndMaven } from "./java.ts";
import { answersOk, freePort, LOOPBACK } from "./machine.ts";
import { type LocalServer, type ServerOptions, startServer } from "./server.ts";

// Confluent's registry is not on Maven Central. This release of Apicurio is, in runnable form, and speaks the same API.
const VERSION = "2.3.1.Final";

/** Starts a schema registry; it needs what Kafka needs. Its `url` is the one that Confluent clients take. */
export async function startRegistry(options: ServerOptions = {}): Promise<LocalServer> {
  requireJavaAndMaven("schema registry");
  const home = await fetchWithMaven({
    name: `apicurio-${VERSION}`,
    goal: ["dependency:unpack", `-Dartifact=io.apicurio:apicurio-registry-app:${VERSION}:tar.gz:all`],
  });
  const jar = join(home, `apicurio-registry-app-${VERSION}-runner.jar`);

  return startServer("Apicurio", options, async () => {
    const port = await freePort();
    const url = `http://${LOOPBACK}:${port}/apis/ccompat/v6`;
    return {
      program: "java",
      args: [...QUICK_JVM, "-Xmx256m", `-Dquarkus.http.host=${LOOPBACK}`, `-Dquarkus.http.port=${port}`, "-jar", jar],
      // With no write delay, a schema that was acknowledged survives a kill.
      env: { REGISTRY_DATASOURCE_URL: "jdbc:h2:file:./schemas;WRITE_DELAY=0" },
      url,
      isReady: () => answersOk(`${url}/subjects`),
    };
  });
}
