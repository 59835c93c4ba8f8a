"""One set of genotypes, written in each format. A count is of the second letter, and 3 is a missing call."""

import gzip

import bed_reader
import numpy as np

AB, TOP = ["AA", "AB", "BB", "--"], ["AA", "AG", "GG", "--"]
REPORT = "[Header]\nGSGT Version\t2.0.4\nDate\t1/5/2021 9:12 AM\nNum SNPs\t{}\nNum Samples\t{}\n[Data]\n"


def random_counts(n, m, seed=0):
    counts = np.random.default_rng(seed).choice(4, (n, m), p=[0.3, 0.35, 0.3, 0.05]).astype(np.uint8)
    counts[0] = 1  # so that letters show both alleles
    return [f"{k:03}" for k in range(n)], counts


def lines(ids, counts, codes, between, after_id=None, front="{}"):
    cells = (between.join(codes[c] for c in row) for row in counts)
    return "".join(
        f"{front.format(a)}{after_id or between}{row}\n" for a, row in zip(ids, cells, strict=True)
    )


def names(counts, between, form="s{0}"):
    return between.join(form.format(k) for k in range(counts.shape[1])) + "\n"


def by_snp(header, counts, codes, between="\t", front="s{0}"):
    return between.join(header) + "\n" + lines(range(counts.shape[1]), counts.T, codes, between, front=front)


def vcf(ids, counts, codes, form="GT"):
    head = "##fileformat=VCFv4.3\n##contig=<ID=1>\n"
    head += "".join(f'##FORMAT=<ID={key},Number=1,Type=String,Description="">\n' for key in ("GT", "DP"))
    head += "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(ids)
    third = "1\t9\tm\tA\tC,T\t.\t.\t.\tGT\t" + "\t".join(["0/2"] * len(ids))
    no_calls = "1\t9\tn\tA\tC\t.\t.\t.\tDP\t" + "\t".join(["7"] * len(ids))
    front = "1\t1{0}\ts{0}\tA\tG\t.\t.\t.\t" + form
    return f"{head}\n{third}\n{no_calls}\n" + lines(
        range(counts.shape[1]), counts.T, codes, "\t", front=front
    )


def long_report(ids, counts, codes=AB, strand="AB", is_by_snp=False):
    calls = sorted(np.ndindex(counts.shape), key=lambda at: at[is_by_snp])
    header = f"SNP Name\tSample ID\tAllele1 - {strand}\tAllele2 - {strand}\tGC Score\n"
    rows = (f"s{j}\t{ids[i]}\t{codes[counts[i, j]][0]}\t{codes[counts[i, j]][1]}\t0.85\n" for i, j in calls)
    return REPORT.format(*counts.shape[::-1]) + header + "".join(rows)


NA, SPACED, DIGITS = ["0", "1", "2", "NA"], ["A A", "G A", "G G", "0 0"], ["1 1", "2 1", "2 2", "0 0"]
TEXTS = {
    "blupf90.txt": lambda i, c: lines(i, c, "0125", "", "   "),
    "digits.csv": lambda i, c: "id,genotype\n" + lines(i, c, "0125", "", ","),
    "table.csv": lambda i, c: "Export 2021\nanimal," + names(c, ",") + lines(i, c, NA, ","),
    "floats.csv": lambda i, c: ";" + names(c, ";") + lines(i, c, ["0,0", "1,0", "2,0", ""], ";"),
    "bare.txt": lambda i, c: lines(i, c, "0125", " "),
    "r.txt": lambda i, c: names(c, " ") + lines(i, c, NA, " ", front='"{}"'),
    "plink.raw": lambda i, c: (
        "FID IID PAT MAT SEX PHENOTYPE "
        + names(c, " ", "s{0}_G")
        + lines(i, c, NA, " ", front="f {} 0 0 1 -9")
    ),
    "qmsim.txt": lambda i, c: "ID  Genotypes (0 = a1,a1; 2 = a2,a2; ...\n" + lines(i, c, "0425", "", " "),
    "pairs.txt": lambda i, c: (
        "ID  Genotypes (paternal allele, maternal allele) ...\n" + lines(i, c, DIGITS, " ")
    ),
    "calls.vcf": lambda i, c: vcf(i, c, ["0/0", "1|0", "1/1", "./."]),
    "phased.vcf": lambda i, c: vcf(i, c, ["|0|0", "|0|1", "/1/1", "./."]),
    "deep.vcf.gz": lambda i, c: vcf(i, c, ["0/0:9", "0/1:7", "1:3", "."], "GT:DP"),
    "FinalReport.txt": long_report,
    "top.txt.gz": lambda i, c: long_report(i, c, TOP, "Top", is_by_snp=True),
    "report.csv": lambda i, c: long_report(i, c).replace("\t", ",").replace("\n", "\r\n"),
    "matrix.txt": lambda i, c: REPORT.format(*c.shape[::-1]) + by_snp(["", *i], c, AB),
    "scores.txt": lambda i, c: (
        REPORT.format(*c.shape[::-1]) + by_snp(["", *i], c, [f"{x}|0.91" for x in TOP])
    ),
    "axiom.txt": lambda i, c: "#%chip=a\n" * 99 + by_snp(["probeset_id", *i], c, ["0", "1", "2", "-1"]),
    "plink.traw": lambda i, c: by_snp(
        ["CHR", "SNP", "(C)M", "POS", "COUNTED", "ALT", *(f"f_{a}" for a in i)],
        c,
        NA,
        front="1\ts{0}\t0\t1{0}\tG\tA",
    ),
    "plink.ped": lambda i, c: lines(i, c, SPACED, " ", front="f {} 0 0 1 -9"),
    "digits.ped.gz": lambda i, c: lines(i, c, DIGITS, "\t", front="f\t{}\t0\t0\t1\t-9"),
    "letters.csv": lambda i, c: "id," + names(c, ",") + lines(i, c, AB, ","),
    "remarks.csv": lambda i, c: "id,born," + names(c, ",") + lines(i, c, AB, ",", front="{},2021"),
    "slashes.csv": lambda i, c: "id;" + names(c, ";") + lines(i, c, ["c/c", "t/c", "t/t", ""], ";"),
    "iupac.csv": lambda i, c: "id," + names(c, ",") + lines(i, c, "ARGN", ","),
    "bare_letters.txt": lambda i, c: lines(i, c, TOP, " "),
    "bare_alleles.txt": lambda i, c: lines(i, c, SPACED, " "),
    "alleles.txt": lambda i, c: "id " + names(c, " ", "s{0}_1 s{0}_2") + lines(i, c, SPACED, " "),
    "once_named.txt": lambda i, c: "id " + names(c, " ") + lines(i, c, DIGITS, " "),
    "zero_one.txt": lambda i, c: (
        "id " + names(c, " ", "s{0} s{0}") + lines(i, c, ["0 0", "1 0", "1 1", "NA NA"], " ")
    ),
}


def write(folder, name, ids, counts):
    path = folder / name
    if name in TEXTS:
        text = TEXTS[name](ids, counts).encode()
        path.write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    snps = [f"s{k}" for k in range(counts.shape[1])]
    if name == "plink.ped":
        path.with_suffix(".map").write_text("".join(f"1 {snp} 0 {k + 1}\n" for k, snp in enumerate(snps)))
    elif name == "plink.bed":
        alleles = {"allele_1": ["G"] * len(snps), "allele_2": ["A"] * len(snps)}
        bed_reader.to_bed(path, np.where(counts == 3, np.nan, counts), {"iid": ids, "sid": snps, **alleles})
    elif name == "plink.pgen":
        import pgenlib

        with pgenlib.PgenWriter(bytes(path), len(ids), len(snps), False) as file:
            file.append_biallelic_batch(np.where(counts.T == 3, -9, counts.T.astype(np.int8)).copy())
        path.with_suffix(".psam").write_text("#IID\tSEX\n" + "".join(f"{a}\tNA\n" for a in ids))
        sites = "".join(f"1\t{k + 1}\t{snp}\tA\tG\n" for k, snp in enumerate(snps))
        path.with_suffix(".pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n" + sites)
    elif name == "calls.bcf":
        import cyvcf2

        sites = cyvcf2.VCF(str(write(folder, "calls.vcf", ids, counts)))
        file = cyvcf2.Writer(str(path), sites, "wb")
        for site in sites:
            file.write_record(site)
        file.close()
    return path


FORMATS = [*TEXTS, "plink.bed", "plink.pgen", "calls.bcf"]
