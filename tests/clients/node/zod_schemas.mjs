// Print the JSON Schema of each stock zod type, at an old and a new release, as one JSON object.
import { z as zod4 } from "zod";
import { z as zod3 } from "zod3";
import { zodToJsonSchema } from "zod-to-json-schema";

function common(z) {
  const tree = z.object({ name: z.string(), children: z.array(z.lazy(() => tree)).max(1) });
  const cat = z.object({ kind: z.literal("cat"), lives: z.number().int() });
  const dog = z.object({ kind: z.literal("dog"), good: z.boolean() });
  const strings = ["email", "url", "uuid", "emoji", "cuid", "cuid2", "ulid", "nanoid", "base64", "datetime", "date", "time", "duration"];
  return {
    ...Object.fromEntries(strings.map((name) => [name, z.string()[name]()])),
    offset: z.string().datetime({ offset: true }),
    bounded: z.string().min(2).max(5),
    affixes: z.string().startsWith("a-").endsWith(".z"),
    includes: z.string().includes("@"),
    regex: z.string().regex(/^\d{3}-\w+$/),
    number: z.number(),
    int: z.number().int(),
    positive: z.number().positive(),
    safe: z.number().safe(),
    step: z.number().multipleOf(0.5),
    boolean: z.boolean(),
    null: z.null(),
    any: z.any(),
    literal: z.literal("x"),
    enum: z.enum(["a", "b"]),
    optional: z.string().optional(),
    nullable: z.string().nullable(),
    nullish: z.number().nullish(),
    default: z.string().default("x"),
    array: z.array(z.number()).min(1).max(3),
    tuple: z.tuple([z.string(), z.number()]),
    rest: z.tuple([z.string()]).rest(z.boolean()),
    record: z.record(z.string(), z.number()),
    enumRecord: z.record(z.enum(["a", "b"]), z.number()),
    patternRecord: z.record(z.string().regex(/^k\d$/), z.number()),
    boundedRecord: z.record(z.string().min(2), z.number()),
    uuidRecord: z.record(z.string().uuid(), z.number()),
    union: z.union([z.string(), z.number()]),
    tagged: z.discriminatedUnion("kind", [cat, dog]),
    intersection: z.intersection(z.object({ a: z.string() }), z.object({ b: z.number() })),
    catchall: z.object({ a: z.string() }).catchall(z.number()),
    never: z.never().optional(),
    repeated: z.object({ one: cat, two: cat }),
    tree,
  };
}

const formats = ["ipv4", "ipv6", "cidrv4", "cidrv6", "base64url", "guid", "uuidv4", "uuidv7", "xid", "ksuid", "e164", "hostname", "hex", "httpUrl"];
const numbers = ["int32", "uint32", "float32", "float64"];
const releases = {
  zod3: [zod3, (type) => zodToJsonSchema(type), { ip: zod3.string().ip(), set: zod3.set(zod3.enum(["a", "b"])) }],
  zod4: [zod4, (type) => zod4.toJSONSchema(type), {
    ...Object.fromEntries([...formats, ...numbers].map((name) => [name, zod4[name]()])),
    lowercase: zod4.string().lowercase(),
    template: zod4.templateLiteral(["id-", zod4.number().int()]),
    json: zod4.json(),
  }],
};
releases.zod4draft7 = [zod4, (type) => zod4.toJSONSchema(type, { target: "draft-7", io: "input" }), {}];

const schemas = {};
for (const [release, [z, convert, own]] of Object.entries(releases)) {
  for (const [name, type] of Object.entries({ ...common(z), ...own })) {
    schemas[`${release} ${name}`] = convert(z.object({ value: type }));
  }
}
console.log(JSON.stringify(schemas));
