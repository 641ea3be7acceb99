"""The words of the simulated ads, queries and products. The two languages say the same things in turn."""

from typing import Literal

Language = Literal["en", "zh"]


def _listed(**lines: str) -> tuple[str, ...]:
    return tuple(phrase for line in lines.values() for phrase in line.split("/"))


# Four kinds for each topic that campaigns target.
GOODS: dict[Language, tuple[str, ...]] = {
    "en": _listed(
        sports="running shoes/tennis rackets/road bikes/yoga mats",
        technology="laptops/wireless earbuds/smart watches/action cameras",
        travel="cabin luggage/hiking backpacks/camping tents/travel pillows",
        cars="winter tyres/dash cams/roof boxes/car chargers",
        food="coffee beans/green tea/cast iron pans/recipe boxes",
    ),
    "zh": _listed(
        sports="跑步鞋/网球拍/公路自行车/瑜伽垫",
        technology="笔记本电脑/无线耳机/智能手表/运动相机",
        travel="登机行李箱/登山背包/露营帐篷/旅行枕",
        cars="冬季轮胎/行车记录仪/车顶箱/车载充电器",
        food="咖啡豆/绿茶/铸铁锅/食材套餐",
    ),
}

# A theme attracts the readers of the topic that has its place: speed those of sports, and so on.
POINTS_PER_THEME = 6
POINTS: dict[Language, tuple[str, ...]] = {
    "en": _listed(
        speed="next-day delivery/ships in hours/same-day pickup/express shipping/ready to go/no waiting",
        novelty="just released/latest design/new this season/first look/early access/fresh arrivals",
        freedom="free returns/cancel any time/try at home/easy exchanges/pay later/change your mind",
        trust="five-year warranty/expert tested/top rated/certified quality/lifetime support/trusted maker",
        nature="recycled packaging/responsibly sourced/plastic free/locally made/low carbon/small batches",
        price="30% off/lowest price/bundle and save/clearance sale/member discount/two for one",
    ),
    "zh": _listed(
        speed="次日送达/极速发货/当天自提/加急配送/现货供应/无需等待",
        novelty="新品上市/全新设计/本季新款/抢先体验/独家首发/刚刚到货",
        freedom="免费退货/随时取消/在家试用/轻松换货/先用后付/无忧退款",
        trust="五年质保/专家实测/好评如潮/品质认证/终身售后/老牌厂家",
        nature="环保包装/天然原料/不含塑料/本地制造/低碳生产/手工小批",
        price="七折优惠/全场低价/套装更省/清仓特卖/会员折扣/买一送一",
    ),
}

# Two for each theme, which a query may begin with.
MODIFIERS: dict[Language, tuple[str, ...]] = {
    "en": _listed(
        speed="urgent/in stock",
        novelty="newest/upcoming",
        freedom="refundable/trial",
        trust="reliable/best",
        nature="eco/sustainable",
        price="cheap/budget",
    ),
    "zh": _listed(
        speed="急用/有货",
        novelty="最新/新出",
        freedom="可退/试用",
        trust="耐用/靠谱",
        nature="绿色/环保",
        price="便宜/实惠",
    ),
}

RANGES = ("Everyday", "Compact", "Classic", "Premium", "Essential", "Weekend", "Studio", "Family")
