// Numbers and sentences for people.

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (n, noun, plural = `${noun}s`) => `${n.toLocaleString()} ${n === 1 ? noun : plural}`;
export const clock = (seconds) => new Date(1000 * seconds).toISOString().slice(11, 19).replace(/^00:0?|^0/, "");
export const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

// A keyword as a query, in quotes if it would otherwise be read as several terms.
export const term = (word) => (/^-|[\s,;]/.test(word) && !/["“”]/.test(word) ? `"${word}"` : word);
