import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/services.ts",
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    // No test may reach past this machine, and the AWS SDK would otherwise look for an instance's credentials.
    env: { AWS_EC2_METADATA_DISABLED: "true" },
  },
});
