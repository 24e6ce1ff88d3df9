// Ask the server through Vercel's AI SDK, on its default route, and print what came back as one JSON object.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, apiKey, name] = process.argv.slice(2);
const ask = { model: createOpenAI({ baseURL, apiKey })(name), temperature: 0, maxOutputTokens: 96, maxRetries: 0 };
const prompt = "What is the capital of France?";

let streamed = "";
for await (const piece of streamText({ ...ask, prompt }).textStream) streamed += piece;

const schema = z.object({ name: z.string().max(20), age: z.number().int().min(0).max(120) });
const person = await generateText({ ...ask, prompt: "Ada is 36 years old. Describe her.", output: Output.object({ schema }) });

const weather = tool({ inputSchema: z.object({ city: z.enum(["London", "Paris"]) }), execute: ({ city }) => `Sunny in ${city}.` });
const withTool = await generateText({
  ...ask,
  prompt: "What is the weather in Paris?",
  tools: { weather },
  providerOptions: { openai: { parallelToolCalls: false } },
  prepareStep: ({ stepNumber }) => ({ toolChoice: stepNumber ? "none" : "required" }),
  stopWhen: stepCountIs(2),
});

console.log(JSON.stringify({
  text: (await generateText({ ...ask, prompt })).text,
  streamed,
  person: person.output,
  results: withTool.steps[0].toolResults.map((each) => each.output),
  afterTool: withTool.text,
}));
