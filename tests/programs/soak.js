// Repeats its round from one line of input to the next.
const zlib = require('zlib');

function round() {
    const rows = Array.from({length: 300}, (_, n) => ({n, name: `row${n * n}`.replace(/1+/g, 'one')}));
    const text = zlib.inflateSync(zlib.deflateSync(JSON.stringify(rows))).toString();
    return JSON.parse(text).reduce((sum, row) => (sum * 31 + row.n + row.name.length) % 1000003, 0);
}

const first = round();
let going = false, faults = 0;

function repeat() {
    faults += round() !== first;
    if (going)
        setImmediate(repeat);
    else
        console.log(`${faults} faults, ${first}`);
}

require('readline').createInterface({input: process.stdin}).on('line', () => {
    going = !going;
    if (going) {
        console.log('going');
        setImmediate(repeat);
    }
});
console.log('ready');
