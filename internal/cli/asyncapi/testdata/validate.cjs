// Prints what the AsyncAPI parser makes of each file: its errors, and its operations.
const { Parser } = require('@asyncapi/parser');
const fs = require('fs');

(async () => {
  const parser = new Parser();
  const results = [];
  for (const source of process.argv.slice(2)) {
    const { document, diagnostics } = await parser.parse(fs.readFileSync(source, 'utf8'), { source });
    results.push({
      errors: diagnostics.filter((d) => d.severity === 0).map((d) => `${d.path.join('.')}: ${d.message}`),
      operations: document ? document.operations().all().map((o) => `${o.id()} ${o.messages().length}`) : [],
    });
  }
  console.log(JSON.stringify(results));
})();
