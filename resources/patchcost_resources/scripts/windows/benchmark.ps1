# The built-in benchmarks. $Arguments and the output are those of scripts/linux/benchmark.py.
# The loops are C# 5, which Windows compiles with what it ships, so that they time the machine and not PowerShell.
param($Arguments)

if (-not ('PatchCost.Benchmark' -as [type])) {
    Add-Type -TypeDefinition @'
using System;
using System.Collections;
using System.Diagnostics;
using System.IO;
using System.Runtime.InteropServices;
using System.Threading;

namespace PatchCost {
    public class Benchmark {
        const int Block = 4096, MiB = 1 << 20;
        const FileOptions NoBuffering = (FileOptions)0x20000000;
        static readonly bool OnWindows = Environment.OSVersion.Platform == PlatformID.Win32NT;

        [DllImport("kernel32.dll")] static extern IntPtr GetCurrentThread();
        [DllImport("kernel32.dll")] static extern IntPtr SetThreadAffinityMask(IntPtr thread, IntPtr mask);

        public string Kind, Folder;
        public double Seconds;
        public int Copy, SizeMb;
        public bool Repeat;
        public volatile bool Stop;
        public volatile Hashtable Result;
        public volatile string Error;
        public Thread Worker;
        public long Sink;

        public void Start() {
            Worker = new Thread(() => {
                try { Run(); } catch (Exception error) { Error = error.Message; }
            });
            Worker.IsBackground = true;
            Worker.Start();
        }

        static TimeSpan CpuTime() {
            using (Process own = Process.GetCurrentProcess()) return own.TotalProcessorTime;
        }

        // Windows moves the CPU clock only every 15.6 ms. The disk's figures are by the wall clock, and need no wait.
        long UntilTick(Func<int> batch) {
            long operations = 0;
            TimeSpan cpu = CpuTime();
            do { operations += batch(); } while (!Stop && Kind != "disk" && CpuTime() == cpu);
            return operations;
        }

        // cpu_s is the whole process's, so it is a copy's own only where there is one copy.
        Hashtable Timed(Func<int> batch, double seconds) {
            UntilTick(batch);
            long operations = 0;
            TimeSpan cpu = CpuTime();
            Stopwatch wall = Stopwatch.StartNew();
            do { operations += batch(); } while (!Stop && wall.Elapsed.TotalSeconds < seconds);
            operations += UntilTick(batch);
            double wallS = wall.Elapsed.TotalSeconds;
            double cpuS = (CpuTime() - cpu).TotalSeconds;
            return new Hashtable { { "operations", operations }, { "cpu_s", cpuS }, { "wall_s", wallS } };
        }

        void Rounds(Func<Hashtable> measure) {
            do { Result = measure(); } while (Repeat && !Stop);
        }

        void Run() {
            if (Kind == "cpu") Rounds(() => Timed(Compute, Seconds));
            else if (Kind == "syscall") SystemCalls();
            else if (Kind == "context_switch") Switches();
            else Disk();
        }

        int Compute() {
            long total = 0;
            long[] table = new long[256];
            for (long number = 0; number < 200000; number++) {
                total = (total + number * number) % 1000003;
                table[total & 255] = number;
            }
            Sink = table[7];
            return 200000;
        }

        void SystemCalls() {
            using (var flag = new ManualResetEvent(false)) {
                Rounds(() => Timed(() => {
                    for (int call = 0; call < 2000; call++) flag.Set();
                    return 2000;
                }, Seconds));
            }
        }

        // On one CPU every signal is a switch; on two it would time an idle CPU's wake-up.
        void Pin() {
            if (!OnWindows) return;
            int cpus = Math.Min(Environment.ProcessorCount, 8 * IntPtr.Size - 1);
            Thread.BeginThreadAffinity();
            SetThreadAffinityMask(GetCurrentThread(), new IntPtr(1L << (cpus - 1 - Copy % cpus)));
        }

        void Switches() {
            AutoResetEvent there = new AutoResetEvent(false), back = new AutoResetEvent(false);
            bool done = false;
            var partner = new Thread(() => {
                Pin();
                while (there.WaitOne() && !done) back.Set();
            });
            partner.IsBackground = true;
            partner.Start();
            Pin();
            Rounds(() => Timed(() => {
                for (int trip = 0; trip < 200; trip++) { there.Set(); back.WaitOne(); }
                return 400;
            }, Seconds));
            done = true;
            there.Set();
        }

        void Disk() {
            string path = Path.Combine(Folder, "patchcost-disk-" + Guid.NewGuid().ToString("N"));
            var options = FileOptions.DeleteOnClose | FileOptions.WriteThrough | NoBuffering;
            var random = new Random(Copy);
            byte[] noise = new byte[MiB + Block];
            random.NextBytes(noise);
            GCHandle pinned = GCHandle.Alloc(noise, GCHandleType.Pinned);  // unbuffered I/O needs aligned memory
            int aligned = (int)(-pinned.AddrOfPinnedObject().ToInt64() & (Block - 1));
            try {
                using (var file = new FileStream(path, FileMode.CreateNew, FileAccess.ReadWrite, FileShare.None, 1, options)) {
                    for (int written = 0; written < SizeMb && !Stop; written++) file.Write(noise, aligned, MiB);
                    Func<bool, Hashtable> half = reading => Timed(() => {
                        file.Position = (long)random.Next(SizeMb * (MiB / Block)) * Block;
                        if (reading) Sink = file.Read(noise, aligned, Block);
                        else file.Write(noise, aligned, Block);
                        return 1;
                    }, Seconds / 2);
                    Rounds(() => new Hashtable { { "read", half(true) }, { "write", half(false) }, { "direct", OnWindows } });
                }
            }
            finally { pinned.Free(); }
        }
    }
}
'@
}

$given = @{ copies = 1; clock = 'cpu'; folder = ''; size_mb = 64; load = $false }
foreach ($property in $Arguments.PSObject.Properties) { $given[$property.Name] = $property.Value }
if (-not $given.copies) { $given.copies = [Environment]::ProcessorCount }
if (-not $given.folder) { $given.folder = [IO.Path]::GetTempPath() }
if ($given.copies -gt 1) { $given.clock = 'wall' }

$copies = @(foreach ($index in 0..($given.copies - 1)) {
    [PatchCost.Benchmark]@{
        Kind = $given.kind; Seconds = $given.seconds; Copy = $index; SizeMb = $given.size_mb; Repeat = $given.load
        Folder = [Environment]::ExpandEnvironmentVariables($given.folder)
    }
})
try {
    foreach ($copy in $copies) { $copy.Start() }
    do {
        foreach ($copy in $copies) {
            while (-not $copy.Worker.Join(400) -and -not $copy.Result) { }
            if ($copy.Error) { throw $copy.Error }
        }
        ConvertTo-Json -Compress -Depth 5 -InputObject ([ordered]@{
            patchcost_benchmark = 1; kind = $given.kind; clock = $given.clock
            runtime = ".NET $([Environment]::Version)"; copies = @($copies | ForEach-Object { $_.Result })
        })
        foreach ($copy in $copies) { $copy.Result = $null }
    } while ($given.load)
}
finally {
    foreach ($copy in $copies) { $copy.Stop = $true }
    foreach ($copy in $copies) { if ($copy.Worker) { [void]$copy.Worker.Join(2000) } }
}
