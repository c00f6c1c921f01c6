import { VERB_KINDS } from "#verbs/kinds";
import { containersIn, type Images, podSpecOf, setImage } from "#verbs/set-image";
import { readWorkload } from "#verbs/target";
import { type ClusterOptions, withCluster, withClusterOptions } from "../cluster.ts";
import type { Declare, Invocation } from "../invocation.ts";
import { fromCluster, objectsOf, suggesting, type Typing } from "../suggestions.ts";
import type { Printing, Selecting, Writing } from "../workloads.ts";
import {
  changePrinter,
  findTarget,
  runOnEach,
  selectedWords,
  sessionOf,
  withDryRun,
  withFormats,
  withSelector,
  workloadWords,
} from "../workloads.ts";

const isPair = (word: string): boolean => word.includes("=");

function imagesIn(words: readonly string[]): Images {
  const first = words.findIndex(isPair);
  if (first < 0) throw new Error("give at least one CONTAINER=IMAGE, such as app=nginx:1.27");
  if (first === 0) throw new Error("name the workload first, such as cloneset/web");
  const images = new Map<string, string>();
  for (const word of words.slice(first)) {
    const [, container, image] = /^([^=\s]+)=([^=\s]+)$/.exec(word) ?? [];
    if (!container || !image) throw new Error(`"${word}" is not CONTAINER=IMAGE, such as app=nginx:1.27`);
    // As `app=web:$TAG` gives it when the variable is unset. The server would store it, and no pod could start.
    if (/[:@/]$|^[:@/]/.test(image)) throw new Error(`the image "${image}" of ${container} is incomplete`);
    if ((images.get(container) ?? image) !== image) throw new Error(`${container} is given two images`);
    images.set(container, image);
  }
  return images;
}

function suggest(invocation: Invocation, typing: Typing): Promise<string[]> {
  const [word = ""] = workloadWords(typing.earlier.filter((each) => !isPair(each)));
  if (!word.includes("/") || typing.typed.includes("/")) return objectsOf(invocation, VERB_KINDS)(typing);
  return fromCluster(invocation, typing, async (cluster) => {
    const target = await findTarget(cluster, word, "read");
    return containersIn(podSpecOf(target, await readWorkload(cluster, target))).map(({ name }) => `${name}=`);
  });
}

export const declare: Declare = (command, invocation) => {
  const image = command.command("image").description("change the images of a workload's containers");
  withSelector(withFormats(withDryRun(withClusterOptions(image))))
    .usage("[options] KIND/NAME... CONTAINER=IMAGE...")
    .argument("<WORDS...>", "the workloads, and then each container's image; * stands for every container")
    .option("--all", "in place of names: every workload of KIND in the namespace")
    .addHelpText("after", "\nExample:\n  trimtab set image cloneset/web app=nginx:1.27 -n shop")
    .action((words: string[], options: ClusterOptions & Printing & Selecting & Writing) => {
      const images = imagesIn(words);
      return withCluster(options, invocation, async (cluster) => {
        const session = sessionOf(cluster, options, () => undefined);
        const print = changePrinter(invocation, session, options);
        const named = await selectedWords(
          cluster,
          words.filter((word) => !isPair(word)),
          options,
        );
        await runOnEach(invocation, named, async (word) =>
          print(await setImage(session, await findTarget(cluster, word, "write"), images)),
        );
      });
    });
  suggesting(image, (typing) => suggest(invocation, typing));
};
