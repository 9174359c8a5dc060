# A vault that mints a share token for each deposit, and that began to charge a fee in an upgrade.
chains:
  - rpc: ${ETH_RPC_URL}
    contracts:
      vault:
        address: 0x00000000000000000000000000000000000fa017
        symbol: vUSD
        decimals: 18
        # The upgrade changed the event's topic0, so neither ABI needs a from_block.
        abi: [./abi/vault-v1.json, ./abi/vault-v2.json]
models: ./models
