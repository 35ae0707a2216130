// A service that uses the official Node SDK. For each flag key on standard
// input it prints the flag's value, or "absent".
//
//   node client.js URL SDK_KEY fdv1|standard|streamingOnly
const readline = require('node:readline');
const ld = require('@launchdarkly/node-server-sdk');

const [url, sdkKey, mode] = process.argv.slice(2);
const reconnect = { streamInitialReconnectDelay: 0.05 };

const client = ld.init(sdkKey, {
  baseUri: url,
  streamUri: url,
  eventsUri: url,
  sendEvents: false,
  diagnosticOptOut: true,
  logger: ld.basicLogger({ level: 'error' }),
  ...(mode === 'fdv1' ? reconnect : { dataSystem: { dataSource: { dataSourceOptionsType: mode, ...reconnect } } }),
});

async function main() {
  await client.waitForInitialization({ timeout: 30 });
  for await (const key of readline.createInterface({ input: process.stdin })) {
    console.log(await client.variation(key, { key: 'user' }, 'absent'));
  }
  client.close();
}

main();
